# A project outside ours, which `./dev test` builds against an install.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(spgrad 0.1 REQUIRED)

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE spgrad::spgrad)
target_compile_options(consumer PRIVATE -Wall -Wextra -Wpedantic -Werror)
# Otherwise the compiler would hide the warnings of the installed headers.
set_target_properties(consumer PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)
