find_package(GTest REQUIRED)
include(GoogleTest)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# These need no program that only Debian has.
set(portable model_test recorder_test config_test store_test analysis_test verdict_rules_test
             aging_rules_test daemon_rules_test trace_format_test annotation_rules_test
             report_rules_test reading_test observations_test)
add_custom_target(portable_tests)

# uctrace_test(NAME SOURCES a.cc b.cc LIBRARIES x y): one GoogleTest program, a CTest test per case.
function(uctrace_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_compile_options(${name} PRIVATE -O0)  # Tests cost more to compile than to run.
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  if(name IN_LIST portable)
    add_dependencies(portable_tests ${name} product)
    set(label LABELS portable)
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 180 ${label})
endfunction()

foreach(folder support model recorder config agent store symbols analysis aging daemon cli diagnose
               e2e annotations export report layers cluster slurm gpu trace fuzz bench)
  add_subdirectory(${folder})
endforeach()
