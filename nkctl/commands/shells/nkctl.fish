# fish completion for nkctl. Load it with: nkctl completion fish | source
function __nkctl_complete
    set -l words (commandline --tokenize --current-process --cut-at-cursor)
    set -l current (commandline --current-token --cut-at-cursor)
    set -l program $words[1]
    set -e words[1]
    set -l candidates ($program __complete $words "$current" 2>/dev/null)
    if test "$candidates[1]" = :files
        __fish_complete_path "$current"
    else
        string join \n -- $candidates
    end
end
complete --command nkctl --no-files --arguments '(__nkctl_complete)'
