#include "cli/manual/manual.h"

namespace uctrace::cli {
namespace {

constexpr char kBash[] = R"sh(# bash completion for uctrace-ctl
_uctrace_ctl() {
  local word=$2 previous=$3 options='' offer=() i
  # bash splits --format=json into three words.
  [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
  [[ ${COMP_WORDS[COMP_CWORD]} != = ]] || word=''
  for ((i = 2; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then
      _command_offset $((i + 1))
      return
    fi
    if ((COMP_CWORD == i + 1)); then offer=(-c); else offer=(-f); fi
    break
  done
  if ((COMP_CWORD == 1)); then
    offer=(-W '@COMMANDS@help --help --version')
  elif ((${#offer[@]} == 0)); then
    case ${COMP_WORDS[1]} in
      help) offer=(-W '@COMMANDS@') ;;
@CASES@    esac
    [[ $word != -* && ${#offer[@]} != 0 ]] || offer=(-W "$options")
  fi
  [[ ${offer[0]} == -W ]] || compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "${offer[@]}" -- "$word")
}
complete -F _uctrace_ctl uctrace-ctl
)sh";

constexpr char kZsh[] = R"sh(#compdef uctrace-ctl
local -a commands=(
@COMMANDS@)
if ((CURRENT == 2)) || [[ $words[2] == help ]]; then
  _describe command commands
  return
fi
shift words
((CURRENT--))
local dashes=$words[(i)--]
if ((dashes < CURRENT)); then
  shift $dashes words
  ((CURRENT -= dashes))
  _normal
  return
fi
case $words[1] in
@CASES@esac
)sh";

// How each shell offers a value, going by what --help calls it.
struct Offer {
  std::string bash;
  std::string zsh;
};

Offer OfferFor(const std::string& value) {
  if (value.find('|') != std::string::npos) {
    const std::string choices = Replaced(value, "|", " ");
    return {"-W '" + choices + "'", "(" + choices + ")"};
  }
  const bool is_run = value == "A" || value == "B";  // Those of `diff`.
  if (value == "DIR" || value == "PATH" || is_run) return {"-d", "_files -/"};
  if (value.starts_with("FILE")) return {"-f", "_files"};
  if (value == "USER") return {"-u", "_users"};
  return {"-W ''", " "};
}

std::string Quoted(const std::string& text) { return "'" + Replaced(text, "'", "'\\''") + "'"; }

std::string BashCase(const ManualEntry& entry) {
  std::string names;
  std::string values;
  for (const ManualOption& option : entry.options) {
    for (const std::string& name : option.names) {
      names += name + " ";
      if (option.value.empty()) continue;
      values += fmt::format("          {}) offer=({}) ;;\n", name, OfferFor(option.value).bash);
    }
  }
  if (entry.takes_command) names += "--";
  if (!entry.positionals.empty()) {
    values +=
        fmt::format("          *) offer=({}) ;;\n", OfferFor(entry.positionals[0].value).bash);
  }
  return fmt::format(
      "      {})\n        options='{}'\n        case $previous in\n{}        esac ;;\n",
      entry.help.name, names, values);
}

std::string ZshCase(const ManualEntry& entry) {
  std::string text = fmt::format("  {}) _arguments", entry.help.name);
  const auto add = [&](const std::string& spec) { text += " \\\n    " + Quoted(spec); };
  const auto value = [](const std::string& name) {
    return ":" + Replaced(name, ":", "\\:") + ":" + OfferFor(name).zsh;
  };
  for (const ManualOption& option : entry.options) {
    const std::string help = Replaced(Replaced(option.help, "\n", " "), "]", "\\]");
    const bool flag = option.value.empty();
    for (const std::string& name : option.names) {
      const char* const joint = name.starts_with("--") ? "=" : "+";
      add(fmt::format("{}{}{}[{}]{}", option.repeated ? "*" : "", name, flag ? "" : joint, help,
                      flag ? "" : value(option.value)));
    }
  }
  for (const ManualOption& word : entry.positionals) add(":" + value(word.value));
  return text + " ;;\n";
}

}  // namespace

std::string BashCompletion(const Manual& manual) {
  std::string commands;
  std::string cases;
  for (const ManualEntry& entry : manual) {
    commands += entry.help.name + " ";
    cases += BashCase(entry);
  }
  return Replaced(Replaced(kBash, "@COMMANDS@", commands), "@CASES@", cases);
}

std::string ZshCompletion(const Manual& manual) {
  std::string commands;
  std::string cases;
  for (const ManualEntry& entry : manual) {
    commands += "  " + Quoted(entry.help.name + ":" + entry.help.summary) + "\n";
    cases += ZshCase(entry);
  }
  return Replaced(Replaced(kZsh, "@COMMANDS@", commands), "@CASES@", cases);
}

}  // namespace uctrace::cli
