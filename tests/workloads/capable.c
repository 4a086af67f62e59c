// `capable NUMBER COMMAND...`, as root: runs the command as a plain user who has that one capability.
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2] = { 0 };
	int number;

	if (argc < 3)
		return fputs("usage: capable NUMBER COMMAND...\n", stderr), 2;
	number = atoi(argv[1]) % 64;
	sets[number / 32].effective = sets[number / 32].permitted = sets[number / 32].inheritable = CAP_TO_MASK(number);
	if (!prctl(PR_SET_KEEPCAPS, 1) && !setgid(1000) && !setuid(1000) && !syscall(SYS_capset, &header, sets) &&
	    !prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0))
		execvp(argv[2], argv + 2);
	return perror("capable"), 1;
}
