uctrace_test(store_test
             SOURCES damage_test.cc fixture_test.cc jobs_test.cc publish_test.cc removal_test.cc
             LIBRARIES uctrace_segment_builder uctrace_test_support)
set_source_files_properties(fixture_test.cc PROPERTIES COMPILE_DEFINITIONS
                            UCTRACE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
