! Annotations for uctrace, in Fortran. The manual is annotations.md.
!
! Compile this file with the program, and `use uctrace`. There is no library to link (before glibc
! 2.34, add -ldl). Where the agent is not loaded, every procedure here does nothing. Define
! UCTRACE_NO_ANNOTATIONS to never look for it. The procedures are those of uctrace.h, and ignore
! the trailing blanks of a text.
module uctrace
  use, intrinsic :: iso_c_binding
  implicit none
  private

  public :: uctrace_present, uctrace_point, uctrace_begin, uctrace_end, uctrace_toggle
  public :: uctrace_text_object, uctrace_print, uctrace_typed_object, uctrace_record, uctrace_dump

  type, public :: uctrace_object
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  interface uctrace_point
    module procedure point_float, point_double, point_int32, point_int64
  end interface

  ! struct uctrace_agent_ and enum uctrace_mark_ of uctrace.h.
  type, bind(c) :: agent_functions
    integer(c_size_t) :: size
    type(c_funptr) :: mark, leave, open, print, format, record, dump
  end type
  integer(c_int), parameter :: a_point = 0, a_begin = 1, an_end = 2, a_toggle = 3

  abstract interface
    integer(c_int) function mark_function(mark, label, length, number, via) bind(c)
      import
      integer(c_int), value :: mark
      character(kind=c_char), intent(in) :: label(*)
      integer(c_size_t), value :: length
      real(c_double), value :: number
      type(c_funptr), value :: via
    end function

    type(c_ptr) function open_function(name, name_length, records, bytes, fields, length) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*)
      character(kind=c_char), intent(in), optional :: fields(*)
      integer(c_size_t), value :: name_length, records, bytes, length
    end function

    subroutine print_function(object, text, length, via) bind(c)
      import
      type(c_ptr), value :: object
      character(kind=c_char), intent(in) :: text(*)
      integer(c_size_t), value :: length
      type(c_funptr), value :: via
    end subroutine

    subroutine record_function(object, record, via) bind(c)
      import
      type(c_ptr), value :: object
      type(*), intent(in) :: record
      type(c_funptr), value :: via
    end subroutine

    subroutine dump_function() bind(c)
    end subroutine
  end interface

#ifdef UCTRACE_NO_ANNOTATIONS
  integer(c_intptr_t), parameter :: found = 0
#else
  ! The agent's address, or 0. It is one word, so threads that search at once do no harm.
  integer(c_intptr_t), parameter :: not_searched = -1
  integer(c_intptr_t), volatile :: found = not_searched

  interface
    integer(c_intptr_t) function dlsym(library, name) bind(c, name="dlsym")
      import
      type(c_ptr), value :: library
      character(kind=c_char), intent(in) :: name(*)
    end function

    type(c_ptr) function dlerror() bind(c, name="dlerror")
      import
    end function
  end interface
#endif

contains

  ! All are recursive, so that their variables are each thread's own. Each that records an event
  ! tells the agent its own address, from which that finds the program's line.

  recursive logical function uctrace_present()
#ifndef UCTRACE_NO_ANNOTATIONS
    type(c_ptr) :: ignored
    if (found == not_searched) then
      found = dlsym(c_null_ptr, "uctrace_agent_1" // c_null_char)
      if (found == 0) ignored = dlerror()
    end if
#endif
    uctrace_present = found /= 0
  end function

  recursive function agent()
    type(agent_functions), pointer :: agent
    call c_f_pointer(transfer(found, c_null_ptr), agent)
  end function

  recursive logical function can_mark(mark)
    procedure(mark_function), pointer, intent(out) :: mark
    type(agent_functions), pointer :: functions
    can_mark = uctrace_present()
    if (.not. can_mark) return
    functions => agent()
    call c_f_procpointer(functions%mark, mark)
  end function

  recursive subroutine point_double(label, value)
    character(*), intent(in) :: label
    real(c_double), intent(in) :: value
    procedure(mark_function), pointer :: mark
    integer(c_int) :: ignored
    if (.not. can_mark(mark)) return
    ignored = mark(a_point, label, len_trim(label, c_size_t), value, c_funloc(point_double))
  end subroutine

  recursive subroutine point_float(label, value)
    character(*), intent(in) :: label
    real(c_float), intent(in) :: value
    procedure(mark_function), pointer :: mark
    integer(c_int) :: ignored
    if (.not. can_mark(mark)) return
    ignored = mark(a_point, label, len_trim(label, c_size_t), real(value, c_double), &
                   c_funloc(point_float))
  end subroutine

  recursive subroutine point_int32(label, value)
    character(*), intent(in) :: label
    integer(c_int32_t), intent(in) :: value
    procedure(mark_function), pointer :: mark
    integer(c_int) :: ignored
    if (.not. can_mark(mark)) return
    ignored = mark(a_point, label, len_trim(label, c_size_t), real(value, c_double), &
                   c_funloc(point_int32))
  end subroutine

  recursive subroutine point_int64(label, value)
    character(*), intent(in) :: label
    integer(c_int64_t), intent(in) :: value
    procedure(mark_function), pointer :: mark
    integer(c_int) :: ignored
    if (.not. can_mark(mark)) return
    ignored = mark(a_point, label, len_trim(label, c_size_t), real(value, c_double), &
                   c_funloc(point_int64))
  end subroutine

  recursive subroutine uctrace_begin(label)
    character(*), intent(in) :: label
    procedure(mark_function), pointer :: mark
    integer(c_int) :: ignored
    if (.not. can_mark(mark)) return
    ignored = mark(a_begin, label, len_trim(label, c_size_t), 0.0_c_double, c_funloc(uctrace_begin))
  end subroutine

  recursive subroutine uctrace_end(label)
    character(*), intent(in) :: label
    procedure(mark_function), pointer :: mark
    integer(c_int) :: ignored
    if (.not. can_mark(mark)) return
    ignored = mark(an_end, label, len_trim(label, c_size_t), 0.0_c_double, c_funloc(uctrace_end))
  end subroutine

  recursive subroutine uctrace_toggle(label)
    character(*), intent(in) :: label
    procedure(mark_function), pointer :: mark
    integer(c_int) :: ignored
    if (.not. can_mark(mark)) return
    ignored = mark(a_toggle, label, len_trim(label, c_size_t), 0.0_c_double, &
                   c_funloc(uctrace_toggle))
  end subroutine

  recursive logical function can_open(open)
    procedure(open_function), pointer, intent(out) :: open
    type(agent_functions), pointer :: functions
    can_open = uctrace_present()
    if (.not. can_open) return
    functions => agent()
    call c_f_procpointer(functions%open, open)
  end function

  recursive type(uctrace_object) function uctrace_text_object(name, records, length) result(object)
    character(*), intent(in) :: name
    integer, intent(in) :: records, length
    procedure(open_function), pointer :: open
    if (.not. can_open(open)) return
    object%handle = open(name, len_trim(name, c_size_t), int(max(records, 0), c_size_t), &
                         int(max(length, 0), c_size_t), length=0_c_size_t)
  end function

  ! `size` is the c_sizeof of a record, whose type is bind(c).
  recursive type(uctrace_object) function uctrace_typed_object(name, records, size, fields) &
      result(object)
    character(*), intent(in) :: name, fields
    integer, intent(in) :: records
    integer(c_size_t), intent(in) :: size
    procedure(open_function), pointer :: open
    if (.not. can_open(open)) return
    object%handle = open(name, len_trim(name, c_size_t), int(max(records, 0), c_size_t), size, &
                         fields, len_trim(fields, c_size_t))
  end function

  recursive subroutine uctrace_print(object, text)
    type(uctrace_object), intent(in) :: object
    character(*), intent(in) :: text
    type(agent_functions), pointer :: functions
    procedure(print_function), pointer :: add
    if (.not. uctrace_present()) return
    functions => agent()
    call c_f_procpointer(functions%print, add)
    call add(object%handle, text, len_trim(text, c_size_t), c_funloc(uctrace_print))
  end subroutine

  recursive subroutine uctrace_record(object, record)
    type(uctrace_object), intent(in) :: object
    type(*), intent(in) :: record
    type(agent_functions), pointer :: functions
    procedure(record_function), pointer :: add
    if (.not. uctrace_present()) return
    functions => agent()
    call c_f_procpointer(functions%record, add)
    call add(object%handle, record, c_funloc(uctrace_record))
  end subroutine

  recursive subroutine uctrace_dump()
    type(agent_functions), pointer :: functions
    procedure(dump_function), pointer :: dump
    if (.not. uctrace_present()) return
    functions => agent()
    call c_f_procpointer(functions%dump, dump)
    call dump()
  end subroutine

end module
