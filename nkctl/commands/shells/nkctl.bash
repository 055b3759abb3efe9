# bash completion for nkctl. Load it with: source <(nkctl completion bash)
_nkctl() {
    local line=${COMP_LINE:0:COMP_POINT} words candidate
    read -ra words <<<"$line"
    [[ $line != *[[:space:]] ]] || words+=("")
    # bash breaks a word at : and =, and replaces only the part after the break.
    local kept=${words[${#words[@]} - 1]%"$2"}
    COMPREPLY=()
    while IFS= read -r candidate; do
        if [[ $candidate == :files ]]; then
            compopt -o default 2>/dev/null
        else
            COMPREPLY+=("${candidate#"$kept"}")
        fi
    done < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
}
complete -F _nkctl nkctl
