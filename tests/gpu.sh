#!/usr/bin/env bash
# Tests the dist/ that `./dev bundle` made, on a machine with a GPU.
#
# usage: tests/gpu.sh LOG_FOLDER [PART...]
#
# Parts, by default all of them:
#   cpp        every test program and the example; cpp:api runs one program
#   pytest     the command's and the Python package's tests; pytest:cli runs one folder
#   vulkan     the Vulkan example, on shared and staged memory, with validation if it is installed
#   memcheck, racecheck, initcheck, synccheck
#              compute-sanitizer on the tests tagged [sanitize]; memcheck:api runs one program
#
# JOBS processes run at once (default: one for each core), each for at most TIMEOUT seconds (240).
# Each test program is split into SHARDS processes (2).
set -uo pipefail
shopt -s nullglob

if (($# == 0)); then
  sed -n '4,14s/^# \?//p' "$0" >&2
  exit 2
fi
mkdir -p "$1" && logs=$(realpath "$1") || exit
shift
parts=("$@")
((${#parts[@]} > 0)) || parts=(cpp pytest vulkan memcheck racecheck initcheck synccheck)

cd "$(dirname "$0")/.." || exit
if [[ ! -d dist/bin ]] || ! nvidia-smi -L; then
  echo "gpu.sh: this needs a GPU, and the dist/ that ./dev bundle makes." >&2
  exit 1
fi
export GPUFERRY_COMMAND=$PWD/dist/bin/gpuferry
export PYTHONPATH=$PWD/dist/python${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
export PATH=$PATH:/usr/local/cuda/bin
shards=${SHARDS:-2}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# start NAME COMMAND... runs the command in the background, once there is room for it.
names=()
start() {
  while (($(jobs -pr | wc -l) >= ${JOBS:-$(nproc)})); do
    wait -n
  done
  names+=("$1")
  (
    began=$SECONDS
    timeout -k 5 "${TIMEOUT:-240}" "${@:2}" </dev/null >"$scratch/$1.log" 2>&1
    echo "$? $((SECONDS - began))" >"$scratch/$1.status"
  ) &
}

# start_programs PART FOLDERS FILTER [WRAPPER...]
start_programs() {
  local program shard tests
  for program in dist/bin/gpuferry-test-$2; do
    # compute-sanitizer fails on a shard that is left with no test.
    tests=1
    [[ ! -x $program ]] || tests=$("$program" --list-tests --verbosity quiet "$3" | grep -c .)
    for ((shard = 0; shard < shards && shard < tests; ++shard)); do
      start "$1-${program##*-}-$shard" "${@:4}" "$program" "$3" --order decl --min-duration 2 \
        --shard-count "$shards" --shard-index "$shard"
    done
  done
}

start_pytest() {
  local folder tests spread=()
  python3 -c 'import xdist' 2>/dev/null && spread=(-n 6 --dist worksteal)
  for folder in tests/$1/; do
    tests=("$folder"*test*.py)
    ((${#tests[@]} > 0)) || continue
    local how=("${spread[@]}")
    if [[ $folder == tests/python/ ]]; then
      how=("${spread[@]/6/12}")  # It has the most tests by far.
    elif [[ $folder == tests/dask/ ]]; then
      python3 -c 'import distributed' 2>/dev/null || { echo "gpu.sh: Dask is not installed." && continue; }
      how=("${spread[@]/6/2}")  # Each process starts a cluster.
    fi
    start "pytest-$(basename "$folder")" python3 -m pytest -q -p no:cacheprovider --durations 3 \
      "${how[@]}" "$folder"
  done
}

sanitizer=(compute-sanitizer --error-exitcode 1 --report-api-errors no --print-limit 10)
for part in "${parts[@]}"; do
  IFS=: read -r tool only <<<"$part"
  case $tool in
    cpp)
      start_programs cpp "${only:-*}" '~[.]'
      [[ -n $only ]] || start cpp-smooth dist/bin/gpuferry-example-smooth
      [[ -n $only ]] || start cpp-histogram dist/bin/gpuferry-example-histogram
      ;;
    pytest) start_pytest "${only:-*}" ;;
    vulkan) start cpp-vulkan dist/bin/gpuferry-example-vulkan --require-sharing ;;
    memcheck)
      start_programs "$tool" "${only:-*}" '[sanitize]' "${sanitizer[@]}" --leak-check full
      ;;
    racecheck | initcheck | synccheck)
      start_programs "$tool" "${only:-*}" '[sanitize]' "${sanitizer[@]}" --tool "$tool"
      ;;
    *) start "$tool" bash -c 'echo "There is no such part."; exit 2' ;;
  esac
done
wait

# The logs are joined into cpp.log, pytest.log and sanitizer.log.
rm -f "$logs"/{cpp,pytest,sanitizer}.log
failed=0
summary=()
for name in "${names[@]}"; do
  read -r status seconds <"$scratch/$name.status"
  log=${name%%-*}
  [[ $log == cpp || $log == pytest ]] || log=sanitizer
  { echo "######## $name: exit $status" && cat "$scratch/$name.log"; } >>"$logs/$log.log"
  verdict=ok
  if ((status != 0)); then
    ((status == 124 || status == 137)) && verdict=TIMEOUT || verdict=FAILED
    failed=$((failed + 1))
    echo "######## $name" && tail -n 15 "$scratch/$name.log"
  fi
  last=$(grep -E '^(All tests|test cases)|SUMMARY:' "$scratch/$name.log" | tr -d '=' | paste -sd ';')
  last=${last:-$(tail -n 1 "$scratch/$name.log")}
  summary+=("$(printf '%-8s%-22s%3s s  %.120s' "$verdict" "$name" "$seconds" "$last")")
done
printf '%s\n' "${summary[@]}"
echo "$((${#names[@]} - failed)) passed, $failed failed, in $SECONDS s"
((failed == 0 && ${#names[@]} > 0))
