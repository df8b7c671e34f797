add_executable(make_busy_job make_busy_job.cc)
target_link_libraries(make_busy_job PRIVATE uctrace_segment_builder)
target_compile_options(make_busy_job PRIVATE -Og)

uctrace_mpi_program(chatter chatter.c)

if(TARGET report_checks)
  add_custom_target(report_benchmarks)
  add_dependencies(report_benchmarks product chatter make_busy_job report_checks)
endif()
