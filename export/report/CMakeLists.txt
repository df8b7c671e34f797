find_package(ZLIB REQUIRED)

add_library(uctrace_report STATIC connections.cc culprit.cc description.cc detail.cc history.cc lifetime.cc
                                  page.cc report.cc series.cc setting.cc tables.cc)
target_link_libraries(uctrace_report PUBLIC uctrace_analysis
                                     PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
# It runs once for each process, and takes long to optimise.
set_property(SOURCE description.cc PROPERTY COMPILE_OPTIONS -Og)

if(TARGET report_page)
  add_dependencies(uctrace_report report_page)
  set_source_files_properties(page.cc PROPERTIES
    COMPILE_DEFINITIONS UCTRACE_REPORT_PAGE="${UCTRACE_REPORT_PAGE}"
    OBJECT_DEPENDS ${UCTRACE_REPORT_PAGE})
endif()
