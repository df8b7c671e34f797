uctrace_mpi_program(puppet programs/puppet.c -lucp -Wl,-z,now)
uctrace_mpi_program(sanitized_puppet programs/puppet.c -lucp -fsanitize=address)
uctrace_mpi_program(sleepers programs/sleepers.c)
add_executable(signal_counter programs/signal_counter.c)

add_library(uctrace_daemon_fixture STATIC fixture.cc)
target_compile_options(uctrace_daemon_fixture PRIVATE -O0)
target_link_libraries(uctrace_daemon_fixture PUBLIC uctrace_os uctrace_store uctrace_test_support)

uctrace_test(daemon_rules_test SOURCES admission_test.cc rules_test.cc
             LIBRARIES uctrace_daemon_rules uctrace_test_support)

uctrace_test(daemon_test
  SOURCES daemon_test.cc dump_test.cc hardship_test.cc hardware_test.cc promises_test.cc run_test.cc service_test.cc
          stall_test.cc unharmed_test.cc upgrade_test.cc
  LIBRARIES uctrace_daemon_fixture uctrace_daemon_rules)
add_dependencies(daemon_test puppet sanitized_puppet signal_counter sleepers uctrace-ctl)

uctrace_test(remote_daemon_test SOURCES remote_test.cc
  LIBRARIES uctrace_daemon_fixture uctrace_remote_proto)
target_compile_definitions(remote_daemon_test PRIVATE UCTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                      UCTRACE_BINARY_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(remote_daemon_test puppet uctrace-ctl)

uctrace_test(site_test SOURCES tally_test.cc verdicts_test.cc
  LIBRARIES uctrace_daemon_fixture uctrace_jobs nlohmann_json::nlohmann_json)
target_compile_definitions(site_test PRIVATE UCTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(site_test puppet uctrace-ctl)
