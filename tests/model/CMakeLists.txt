uctrace_test(model_test SOURCES shared_test.cc text_test.cc LIBRARIES uctrace_segment_builder)
