add_library(uctrace_made_up_job STATIC made_up_job.cc)
target_link_libraries(uctrace_made_up_job PUBLIC uctrace_analysis uctrace_segment_builder)

uctrace_test(analysis_test
             SOURCES clocks_test.cc gpu_traffic_test.cc protocols_test.cc reading_test.cc skewed_job.cc
                     output_lines_test.cc pace_test.cc state_findings_test.cc
                     gpu_findings_test.cc time_findings_test.cc
             LIBRARIES uctrace_made_up_job)
