# Basic counts against their true values, and the library's first example. The lab's README has the rates.
count() { awk -F, -v name="$2" '$3 == name { print $1 }' "$1"; }

big=cpu
[ "$CHIP" != alderlake ] || big=cpu_core
expect "the library's example" '[1-9][0-9,]* +.*cycles' region cycles:u
evc stat -x, -o cpu.csv -C 0 -e "$big/cycles,name=all/,$big/instructions,name=user/u,cpu-clock" work 0:50
ms=$(count cpu.csv cpu-clock)
near "two cycles a nanosecond" "$(count cpu.csv all)" "2e6 * $ms" 3
near "three instructions a nanosecond, three quarters in user space" "$(count cpu.csv user)" "3e6 * 0.75 * $ms" 3
