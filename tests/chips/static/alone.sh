# A static evc works in a root that has no other file, as in a container built from scratch.
mkdir root root/proc root/sys root/dev
cp /bin/evc /bin/busybox root
for folder in proc sys dev; do mount -o rbind /$folder root/$folder; done
alone() { chroot root /evc "$@"; }

expect "counting" '[1-9][0-9,]* +page-faults' alone stat /busybox true
expect "the vendors' tables" 0x20d1 alone parse --machine alderlake mem_load_retired.l3_miss
expect "a comparison" 'wall_time.*peak_memory' alone compare -r 3 '/busybox true' '/busybox false' -i
alone record -z -e cpu-clock -o /perf.data /busybox awk 'BEGIN { for (i = 0; i < 30000; i++) sum += i }'
expect "a compressed profile" '[0-9]%.*busybox' alone report -i /perf.data --sort library
if [ "$CHIP" = arm64 ]; then expect "the PMU" '[1-9][0-9,]* +cycles' alone stat -e cycles /busybox true; fi
for folder in proc sys dev; do umount -l root/$folder; done
