#include "jail/privilege.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int privilege_drop(uid_t id, struct error *err)
{
	for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
		if (prctl(PR_CAPBSET_DROP, capability) < 0)
			return error_sys(err, "drop capabilities");
	if (setgroups(0, NULL) < 0)
		return error_sys(err, "become user %u", id);
	if (setresgid(id, id, id) < 0)
		return error_sys(err, "become user %u", id);
	if (setresuid(id, id, id) < 0)
		return error_sys(err, "become user %u", id);

	/* Changing user keeps the inheritable set, and under some securebits all of them. */
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_sys(err, "drop capabilities");
	return 0;
}
