uctrace_test(store_test SOURCES damage_test.cc jobs_test.cc publish_test.cc
             LIBRARIES uctrace_segment_builder uctrace_test_support)
