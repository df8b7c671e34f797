// The tables of living processes, by which a job is judged without a dump. Each is as from
// store::Hold. Where the nodes have no API, they pass through a shared work path.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "jobs/nodes/cluster.h"
#include "model/job.h"

namespace uctrace::jobs {

using HeldTables = std::vector<std::string>;

// In place of what this node has left there before. No tables take that away.
Status ShareTables(const std::filesystem::path& work_path, const std::string& key,
                   const HeldTables& tables);
HeldTables SharedTables(const std::filesystem::path& work_path, const std::string& key);

HeldTables AskForTables(Cluster& cluster, const std::string& key);

// The first of each process that can be read, has this key, and did not start before `since`.
std::vector<model::Process> ProcessesOf(const HeldTables& tables, const std::string& key,
                                        model::TimeNs since);

// They get their source lines, and replace their own dumps, except for last ones and newer ones.
void AddLiving(std::vector<model::Process> living, model::Job& job);

}  // namespace uctrace::jobs
