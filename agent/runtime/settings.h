// The agent's settings: from the environment, else from the node's daemon.
#pragma once

namespace uctrace::agent {

// UCTRACE_SOCKET, or else the node's socket.
const char* SocketPath();

// Reads the defaults that the daemon publishes beside its socket. Call it once, before any thread
// asks for a setting.
void LoadNodeSettings();

// Empty if neither sets it.
const char* SettingOf(const char* variable);

}  // namespace uctrace::agent
