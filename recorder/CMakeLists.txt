# The part that goes into the application's process.
add_library(uctrace_writer STATIC clock.cc job_identity.cc segment.cc units.cc)
target_link_libraries(uctrace_writer PUBLIC Boost::headers Threads::Threads rt)
set_target_properties(uctrace_writer PROPERTIES POSITION_INDEPENDENT_CODE ON
                                                CXX_VISIBILITY_PRESET hidden)
