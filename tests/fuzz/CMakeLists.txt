option(UCTRACE_FUZZ "Link the libFuzzer programs, as scripts/fuzz does" OFF)

add_library(uctrace_fuzz_targets STATIC dump_target.cc fixture_dumps.cc registration_target.cc
                                        segment_target.cc)
target_link_libraries(uctrace_fuzz_targets PUBLIC uctrace_analysis uctrace_daemon_rules
                                                  uctrace_segment_builder uctrace_test_support)
if(NOT UCTRACE_FUZZ)
  target_compile_options(uctrace_fuzz_targets PRIVATE -O0)
endif()
set_source_files_properties(fixture_dumps.cc PROPERTIES COMPILE_DEFINITIONS
                            UCTRACE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")

uctrace_test(fuzz_replay_test SOURCES replay_test.cc LIBRARIES uctrace_fuzz_targets)

# Without libFuzzer it is only a compile command, for the linter.
function(fuzzer name target)
  if(UCTRACE_FUZZ)
    add_executable(${name}_fuzzer fuzzer.cc)
    target_link_libraries(${name}_fuzzer PRIVATE uctrace_fuzz_targets -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT EXCLUDE_FROM_ALL fuzzer.cc)
  endif()
  target_compile_definitions(${name}_fuzzer PRIVATE UCTRACE_FUZZ_TARGET=${target})
endfunction()

fuzzer(segment kSegment)
fuzzer(dump kDump)
fuzzer(registration kRegistration)
