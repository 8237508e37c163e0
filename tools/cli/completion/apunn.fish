# Completion for fish. Where the command offers no word, fish offers files.
function __apunn_offers
    set -l typed (commandline -ct)
    apunn --complete (commandline -opc)[2..] "$typed"
end

complete -c apunn -f -n 'count (__apunn_offers) >/dev/null' -a '(__apunn_offers)'
