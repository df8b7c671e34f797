#include "cli/top/screen.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cwchar>

namespace uctrace::cli {
namespace {

// As much of `text` as fits. What the locale cannot show becomes a question mark.
std::string Fitted(const std::string& text, size_t columns) {
  std::string fitted;
  std::mbstate_t state{};
  for (size_t at = 0, used = 0; at < text.size();) {
    wchar_t letter = 0;
    const size_t bytes = std::mbrtowc(&letter, &text[at], text.size() - at, &state);
    const bool valid = bytes != 0 && bytes <= text.size() - at && wcwidth(letter) >= 0;
    used += valid ? wcwidth(letter) : 1;
    if (used > columns) break;
    fitted += valid ? text.substr(at, bytes) : "?";
    at += valid ? bytes : 1;
    state = {};
  }
  return fitted;
}

Key KeyOf(int code) {
  switch (code) {
    case 'q':
    case 'Q':
      return Key::kQuit;
    case 's':
      return Key::kSort;
    case KEY_UP:
    case 'k':
      return Key::kUp;
    case KEY_DOWN:
    case 'j':
      return Key::kDown;
    case KEY_LEFT:
    case 'h':
      return Key::kArrowLeft;
    case KEY_RIGHT:
    case 'l':
      return Key::kArrowRight;
    case KEY_PPAGE:
      return Key::kPageUp;
    case KEY_NPAGE:
    case ' ':
      return Key::kPageDown;
    case KEY_HOME:
      return Key::kHome;
    case KEY_END:
      return Key::kEnd;
    default:
      return Key::kOther;
  }
}

}  // namespace

std::unique_ptr<Screen> Screen::TryOpen() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) return nullptr;
  std::ignore = std::setlocale(LC_CTYPE, "");  // NOLINT(concurrency-mt-unsafe)
  // The ncurses that comes with a release knows only one of these.
  setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo", /*overwrite=*/0);
  if (newterm(nullptr, stdout, stdin) == nullptr) return nullptr;
  if (tigetstr("cup") == nullptr) {
    endwin();
    return nullptr;
  }
  return std::unique_ptr<Screen>(new Screen());
}

Screen::Screen()
    : stderr_(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)),
      notes_(memfd_create("notes", MFD_CLOEXEC)) {
  if (stderr_ && notes_) dup2(notes_.get(), STDERR_FILENO);
  cbreak();
  noecho();
  keypad(stdscr, true);
  curs_set(0);
}

Screen::~Screen() {
  endwin();
  if (stderr_) dup2(stderr_.get(), STDERR_FILENO);
}

size_t Screen::rows() { return std::max(LINES, 1); }

size_t Screen::columns() { return std::max(COLS, 1); }

void Screen::Show(std::span<const Line> lines) {
  werase(stdscr);
  for (int row = 0; row < std::min<int64_t>(std::ssize(lines), LINES); ++row) {
    mvwaddstr(stdscr, row, 0, Fitted(lines[row].text, columns()).c_str());
    if (lines[row].marked) mvwchgat(stdscr, row, 0, -1, A_REVERSE, 0, nullptr);
  }
  wrefresh(stdscr);
}

Key Screen::AwaitKey(os::Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - os::Clock::now());
  wtimeout(stdscr, static_cast<int>(std::max<int64_t>(left.count(), 0)));
  if (const int code = wgetch(stdscr); code != ERR) return KeyOf(code);
  pollfd terminal{.fd = STDIN_FILENO};
  if (poll(&terminal, 1, 0) > 0) return Key::kQuit;  // It has hung up.
  return os::Clock::now() < deadline ? Key::kOther : Key::kTimeUp;
}

std::string Screen::TakeNote() {
  constexpr off_t kLongest = 4096;
  const off_t size = lseek(notes_.get(), 0, SEEK_CUR);
  if (size <= 0) return "";
  std::string text(std::min(size, kLongest), '\0');
  const bool read = pread(notes_.get(), text.data(), text.size(), size - std::ssize(text)) > 0;
  lseek(notes_.get(), 0, SEEK_SET);
  if (!read) return "";
  text.pop_back();
  return text.substr(text.rfind('\n') + 1);
}

}  // namespace uctrace::cli
