# shellcheck shell=bash
# Completes inlay's subcommands and flags from its own --help, and files otherwise.
_inlay() {
  local word=${COMP_WORDS[COMP_CWORD]} program=${1/#\~/$HOME} choices=
  if [[ $word == -* ]]; then
    choices=$("$program" "${COMP_WORDS[@]:1:COMP_CWORD>1}" --help | grep -oE -- '--[a-z][a-z-]+' | sort -u)
  elif ((COMP_CWORD == 1)); then
    choices=$("$program" --help | sed -nE '/^subcommands/I,$ s/^  ([a-z]+) .*/\1/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _inlay inlay
