# victim(BUILD FLAGS...): victim.cc as the program victim_BUILD. Its crashes are on purpose.
function(victim build)
  add_executable(victim_${build} victim.cc)
  target_compile_options(victim_${build} PRIVATE -g2 -fno-sanitize=all ${ARGN})
  # dwz cannot read what Clang writes for DWARF 5.
  target_compile_options(victim_${build} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-gdwarf-4>)
  target_link_options(victim_${build} PRIVATE -Wl,--build-id -fno-sanitize=all ${ARGN})
  add_dependencies(symbols_test victim_${build})
endfunction()

uctrace_test(symbols_test SOURCES resolver_test.cc unwinder_test.cc
             LIBRARIES uctrace_symbols uctrace_test_support)
victim(plain -O0 -fPIE -pie)
victim(optimized -O2 -fno-pie -no-pie)
victim(no_build_id -O1 -gdwarf-4 -Wl,--build-id=none)
