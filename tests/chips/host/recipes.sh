# The recipes of docs/recipes.md that need no PMU and no cgroups.
probe="uprobe/path='$(command -v calls)',symbol=counted,name=calls/"
expect "one phase" ' 21 +calls' count-phase "$probe" 'calls 100' 'calls 7' 'calls 1000'

echo 'int main(int count, char **words) { for (int left = atoi(words[1]); left--;) free(malloc(1)); }' |
    cc -O0 -fno-builtin -include stdlib.h -x c -o allocate -
mallocs() { count-mallocs ./allocate "$1" 2>&1 | awk '$2 == "malloc" { gsub(",", ""); print $1 }'; }
near "calls of malloc" "$(mallocs 1500)" "$(mallocs 1) + 1499" 0
