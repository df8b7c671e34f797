find_package(CLI11 REQUIRED)

# What every command is written with.
add_library(uctrace_cli STATIC command.cc json_writer.cc output.cc table.cc)
target_link_libraries(uctrace_cli PUBLIC uctrace_model fmt::fmt
                                  PRIVATE nlohmann_json::nlohmann_json)

add_executable(uctrace-ctl
  main.cc
  commands.cc
)
target_link_libraries(uctrace-ctl PRIVATE uctrace_cli CLI11::CLI11)
# Parsing a command line takes no time, but optimising CLI11 does.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
