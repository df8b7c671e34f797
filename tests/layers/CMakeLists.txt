uctrace_test(other_layer_test
             SOURCES other_layer_test.cc ../export/perfetto_reader.cc ../export/readers.cc
             LIBRARIES uctrace_os uctrace_segment_builder uctrace_test_support)
add_dependencies(other_layer_test uctrace-ctl)
if(TARGET uctrace_browser)
  target_compile_definitions(other_layer_test PRIVATE UCTRACE_HAS_BROWSER)
  target_link_libraries(other_layer_test PRIVATE uctrace_browser)
endif()
