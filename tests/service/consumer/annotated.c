// Needs the installed header, and no library.
#include <uctrace.h>

int main(void) {
  uctrace_point("installed", 7);
  return 0;
}
