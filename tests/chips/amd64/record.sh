# `evc record` without a PMU, as a plain user, and on CPUs that come and go.
expect "a clock for cycles" 'cannot sample cycles.* [1-9][0-9]* samples' evc record -e cycles:u spin 50000000
expect "under the clock's name" '^task-clock:u ' perf evlist
expect "unless strict" 'error.*no core PMU' evc record --strict -e cycles true
expect "a misspelt name" 'error.*cylces' evc record -e cylces true

ln -s /proc/self/fd/1 /dev/stdout
evc record -q -o /dev/stdout -e cpu-clock spin 50000000 >out
expect "standard output stays a link" '^/proc/self/fd/1 $' readlink /dev/stdout
expect "and gets the recording" '\[\.\] hot' hottest out

paranoid 2
as_user 'evc record -q -o user.data -e cpu-clock,cycles spin 50000000'
expect "names after a fallback" '^cpu-clock:u task-clock:u ' perf evlist -f -i user.data

cp /bin/spin secret
chmod 4755 secret
expect "a set-user-id program" '`secret` and the programs .* not sampled' as_user 'evc record -o a.data ./secret 1000'
expect "one that a shell starts" '`secret` and the programs .* not sampled.*status 1' \
    as_user 'evc record --strict -e cpu-clock:u -o a.data sh -c "./secret; spin"; echo status $?'
expect_not "other programs" 'not sampled' as_user 'evc record -o a.data sh -c "spin; spin | spin; exec spin"'

# These need two rings on each CPU.
expect "default rings shrink" 'only 256 KiB.* [1-9][0-9]* samples' \
    as_user 'ulimit -l 64; evc record -o b.data -e cpu-clock/overwrite/u spin 50000000'
expect "a size that was asked for does not" 'cannot lock 512 KiB' \
    as_user 'ulimit -l 64; evc record -o b.data -m 512K -e cpu-clock/overwrite/u true'
