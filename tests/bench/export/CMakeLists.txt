uctrace_mpi_program(exchanges exchanges.c -O2)

add_custom_target(export_benchmarks)
add_dependencies(export_benchmarks product exchanges make_hung_job)
