uctrace_mpi_program(numbered programs/numbered.c)

uctrace_test(trace_format_test SOURCES format_test.cc
             LIBRARIES uctrace_os uctrace_segment_builder uctrace_test_support)

uctrace_test(traced_job_test SOURCES job_test.cc LIBRARIES uctrace_daemon_fixture)
add_dependencies(traced_job_test numbered puppet uctrace-ctl)
