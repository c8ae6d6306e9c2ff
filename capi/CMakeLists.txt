# The C API. Its sources join the one library.
