uctrace_test(aging_rules_test SOURCES rules_test.cc LIBRARIES uctrace_aging)

uctrace_test(aging_test SOURCES prune_helper_test.cc prune_test.cc
             LIBRARIES uctrace_aging uctrace_segment_builder uctrace_test_support)
target_compile_definitions(aging_test PRIVATE
                           UCTRACE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
add_dependencies(aging_test ending uctrace-ctl)
