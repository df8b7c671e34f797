// RFC 4180: one row for each event and each gap.
#include <optional>

#include "export/fields.h"
#include "export/formats.h"

namespace uctrace::exports {
namespace {

// Quotes do not keep a spreadsheet from running a formula. An apostrophe does.
bool LooksLikeAFormula(std::string_view text) {
  const size_t first = text.find_first_not_of(' ');
  return first != std::string_view::npos &&
         std::string_view("=+-@").find(text[first]) != std::string_view::npos;
}

// Always quoted: DuckDB concludes from the first rows whether a file has quotes at all.
void AppendText(std::string_view text, std::string& row) {
  row += '"';
  if (LooksLikeAFormula(text)) row += '\'';
  for (size_t quote = 0; (quote = text.find('"')) != std::string_view::npos;) {
    row.append(text.substr(0, quote)).append("\"\"");
    text.remove_prefix(quote + 1);
  }
  row.append(text) += '"';
}

class CsvWriter : public Sink {
 public:
  CsvWriter(const model::Job& job, os::OutputFile& file) : job_(job), links_(job), file_(file) {
    for (const std::string_view name : kFieldNames) row_.append(name) += ',';
    EndRow();
  }

  void BeginProcess(ProcessIndex process, analysis::TimeSpan /*span*/) override {
    describer_.emplace(job_, links_, process);
  }
  void Add(const Item& item) override { Write(describer_->Describe(item)); }
  void Add(const model::Gap& gap) override { Write(describer_->Describe(gap)); }
  void EndProcess() override {}
  bool failed() const override { return file_.failed(); }

 private:
  void Write(const Fields& fields) {
    for (const Value& value : fields.values) {
      if (const auto* whole = std::get_if<int64_t>(&value)) AppendNumber(*whole, row_);
      if (const auto* real = std::get_if<double>(&value)) AppendNumber(*real, row_);
      if (const auto* text = std::get_if<std::string_view>(&value)) AppendText(*text, row_);
      row_ += ',';
    }
    EndRow();
  }

  void EndRow() {
    row_.back() = '\r';
    file_.Write(row_ += '\n');
    row_.clear();
  }

  const model::Job& job_;
  const analysis::Links links_;
  os::OutputFile& file_;
  std::optional<Describer> describer_;
  std::string row_;
};

}  // namespace

Tally WriteCsv(const Input& input, os::OutputFile& file) {
  CsvWriter writer(input.job, file);
  return Feed(input, writer);
}

}  // namespace uctrace::exports
