uctrace_test(config_test SOURCES settings_test.cc LIBRARIES uctrace_config uctrace_test_support)
target_compile_definitions(config_test PRIVATE UCTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
