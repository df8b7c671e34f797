// The command to suggest to a user, ready to paste into a shell.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace uctrace::cli {

// "uctrace-ctl diagnose /scratch/traces --job 4711.0". The default work path is left out.
std::string NextCommand(std::string_view command, const std::filesystem::path& work_path,
                        std::string_view job_id);

// "uctrace-ctl diagnose --nodes 'gpu[001-128]' --job 4711.0"
std::string NextCommandOn(std::string_view command, std::string_view nodes,
                          std::string_view job_id);

}  // namespace uctrace::cli
