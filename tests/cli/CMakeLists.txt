uctrace_test(reading_test SOURCES reading_test.cc
             LIBRARIES uctrace_segment_builder uctrace_test_support)
add_dependencies(reading_test uctrace-ctl)
