// A JVM takes SIGSEGV for null checks and for stack overflows. Its argument is a library to load.
public class Faults {
  static native void finish();

  static int depth(int level) { return depth(level + 1) + 1; }

  public static void main(String[] arguments) {
    if (arguments.length > 0) System.load(arguments[0]);
    int caught = 0;
    for (int i = 0; i < 200000; ++i) {
      try {
        caught += (i % 50000 == 49999 ? null : arguments).length * 0;
        if (i % 100000 == 0) depth(0);
      } catch (NullPointerException | StackOverflowError expected) {
        ++caught;
      }
    }
    System.out.println("caught " + caught);
    if (arguments.length > 0) finish();
  }
}
