#compdef nkctl
# zsh completion for nkctl. Load it after compinit with: source <(nkctl completion zsh)
_nkctl() {
    local -a candidates
    candidates=(${(f)"$(${(Q)words[1]} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
    if [[ $candidates[1] == :files ]]; then
        compset -P '--[^=]#='
        _files
    else
        compadd -U -a candidates
    fi
}
if [[ $funcstack[1] == _nkctl ]]; then
    _nkctl "$@"
else
    compdef _nkctl nkctl
fi
