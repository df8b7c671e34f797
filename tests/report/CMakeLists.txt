uctrace_test(report_rules_test SOURCES detail_test.cc LIBRARIES uctrace_report)

if(NOT TARGET report_page)
  return()
endif()

add_library(uctrace_browser STATIC browser.cc)
target_compile_options(uctrace_browser PRIVATE -O0)
target_compile_definitions(uctrace_browser PRIVATE
  UCTRACE_NODE="${UCTRACE_NODE}" UCTRACE_CHECKS="${PROJECT_BINARY_DIR}/web/check.cjs"
  UCTRACE_NODE_PATH="${PROJECT_SOURCE_DIR}/web/node_modules")
target_link_libraries(uctrace_browser PUBLIC uctrace_test_support)
add_dependencies(uctrace_browser report_checks)

uctrace_mpi_program(scenes programs/scenes.c)
uctrace_test(report_test SOURCES page_test.cc LIBRARIES uctrace_browser)
target_compile_definitions(report_test PRIVATE
                           UCTRACE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
add_dependencies(report_test make_busy_job scenes product)
