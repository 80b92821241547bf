# Bash's completions for ulna. They are read from its help, so they are never out of date.
_ulna() {
  local word=${COMP_WORDS[COMP_CWORD]} choices
  if [[ $word == -* ]]; then
    choices=$("$1" "${COMP_WORDS[@]:1:COMP_CWORD > 1}" --help 2>/dev/null |
      sed -nE 's/^  (-\w(,| [A-Z]+,) ?)?(--[a-z-]+).*/\3/p')
  elif ((COMP_CWORD == 1)); then
    choices=$("$1" --help | sed -nE 's/^  ([a-z][a-z-]*) .*/\1/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _ulna ulna
