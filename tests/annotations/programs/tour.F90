! As tour.c.
#ifdef IN_ONE_FILE
#include "uctrace.F90"
#endif

program tour
  use, intrinsic :: iso_c_binding
  use uctrace
  implicit none

  type, bind(c) :: sample_type
    integer(c_int) :: step
    real(c_double) :: residual
    character(kind=c_char) :: phase(6)
    integer(c_short) :: cells(3)
  end type

  type(uctrace_object) :: notes, samples
  type(sample_type) :: sample
  character(32) :: text
  integer :: step

  notes = uctrace_text_object("notes", 100, 0)
  samples = uctrace_typed_object("samples", 100, c_sizeof(sample), &
                                 "int step; double residual; char phase[6]; short cells[3]")
  do step = 1, 4
    sample = sample_type(step, 0.1d0 * step, ["w", "a", "r", "m", " ", " "], int([1, -2, 3], c_short))
    call uctrace_begin("step")  ! // @begin
    write (text, "(a, i0)") "half ", mod(step, 2)
    call uctrace_toggle(text)
    call uctrace_point("residual", step)  ! // @point
    write (text, "(a, i0, a)") "step ", step, " of 4"
    call uctrace_print(notes, text)  ! // @print
    call uctrace_record(samples, sample)  ! // @record
    call uctrace_end("step")  ! // @end
  end do
  call uctrace_point("done", 1.0)  ! // @done
  print "(a)", trim(merge("present", "absent ", uctrace_present()))
end program
