find_package(tomlplusplus 3 REQUIRED)

add_library(uctrace_variables STATIC variables.cc)
target_link_libraries(uctrace_variables PUBLIC uctrace_reader)

add_library(uctrace_config STATIC keys.cc parse.cc settings.cc values.cc)
target_link_libraries(uctrace_config PUBLIC uctrace_variables
                                     PRIVATE uctrace_os fmt::fmt tomlplusplus::tomlplusplus)
target_compile_options(uctrace_config PRIVATE -Og)  # It reads one small file.
