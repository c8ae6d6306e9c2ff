# Built only by ./dev differential.
add_executable(spgrad_interpreter EXCLUDE_FROM_ALL calls.cpp interpreter.cpp)
spgrad_configure_target(spgrad_interpreter)
# It describes every variable after every call, which is too slow without optimisation.
target_compile_options(spgrad_interpreter PRIVATE -O1)
target_link_libraries(spgrad_interpreter PRIVATE spgrad nlohmann_json::nlohmann_json)
