// Is recorded without MPI, and so on any glibc.
#include <uctrace.h>

static int* volatile nowhere;

int main(void) {
  uctrace_point("installed", 7);
  *nowhere = 1;  // @crash
  return 0;
}
