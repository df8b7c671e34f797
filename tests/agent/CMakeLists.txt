# The tests compile their programs themselves, for each stack that is installed.
uctrace_test(
  agent_test
  SOURCES recording.cc stacks.cc collectives_test.cc containers_test.cc errors_test.cc
          growth_test.cc harm_test.cc languages_test.cc point_to_point_test.cc process_test.cc
          proxies_test.cc repeats_test.cc signatures_test.cc ucx_test.cc
  LIBRARIES uctrace_test_support uctrace_reader uctrace_symbols uctrace_analysis)
target_compile_definitions(agent_test PRIVATE UCTRACE_PROGRAMS="${CMAKE_CURRENT_SOURCE_DIR}/programs"
                                              UCTRACE_STACKS="${PROJECT_BINARY_DIR}/stacks")
add_dependencies(agent_test uctrace)
