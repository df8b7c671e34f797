uctrace_mpi_program(puppet programs/puppet.c -lucp)
uctrace_mpi_program(sanitized_puppet programs/puppet.c -lucp -fsanitize=address)
uctrace_mpi_program(sleepers programs/sleepers.c)
add_executable(signal_counter programs/signal_counter.c)

uctrace_test(daemon_test
  SOURCES admission_test.cc daemon_test.cc dump_test.cc fixture.cc hardship_test.cc rules_test.cc
          run_test.cc service_test.cc stall_test.cc unharmed_test.cc
  LIBRARIES uctrace_daemon_rules uctrace_store uctrace_test_support)
add_dependencies(daemon_test puppet sanitized_puppet signal_counter sleepers uctrace-ctl)
