# shellcheck shell=bash
# What the checks of an installation and of the service share.

set -euo pipefail
ulimit -c 0

# Debian's Open MPI uses UCX only when told to.
export OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any UCX_TLS=self,sm
export OMPI_MCA_btl=self OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_plm=isolated
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

crash_site=gated.c:$(grep -n @crash "$(dirname "${BASH_SOURCE[0]}")/gated.c" | cut -d: -f1)

section() { printf '%4ds  %s\n' "$SECONDS" "$1"; }

failed() {
  printf 'FAILED: %s\n' "$1" >&2
  exit 1
}

# prints EXPECTED COMMAND...: leaves the output in $printed.
prints() { printed=$("${@:2}") && [[ $printed == "$1" ]]; }

# expect EXPECTED COMMAND...
expect() { prints "$@" || failed "${*:2}: expected success with '$1', got '$printed'"; }

# await EXPECTED COMMAND...: the limit only ends a check that would hang.
await() {
  local deadline=$((SECONDS + 90))
  until prints "$@" 2>/dev/null; do
    ((SECONDS < deadline)) || { expect "$@" && break; }
    sleep 0.1
  done
}

# refused PATTERN COMMAND...: it must fail, and say why.
refused() {
  local output
  if output=$("${@:2}" 2>&1); then failed "${*:2}: succeeded with '$output'"; fi
  [[ $output =~ $1 ]] || failed "${*:2}: expected '$1' in '$output'"
}

# Reads `diagnose --format json`, and prints "healthy" or the like of "crash [1] gated.c:24".
verdict() {
  jq -r 'if .verdict == "healthy" then .verdict
         else "\(.verdict) \(.findings[0].ranks) \(.findings[0].evidence[0].site)" end'
}

# verdict_for MODE: what `gated MODE` deserves.
verdict_for() { if [[ $1 == crash ]]; then echo "crash [1] $crash_site"; else echo healthy; fi; }
