/* Reads what the making of a file depends on from one of the calling user's own threads. /proc/TID/status has the
 * same facts, but takes as long to print as a file takes to make.
 *
 * The program is attached to nothing: a supervisor runs it. It is part of trace.bpf.c, to share one load. */
#pragma once

#define RLIMIT_NOFILE 7

enum creator {
	CREATOR_UMASK = 0777,
	CREATOR_KNOWN = 01000,
	CREATOR_HAS_ROOM = 02000, /* for another descriptor; without this, it may have too */
};

const enum creator *unused_creator __attribute__((unused));

/* The first is from Linux 6.13 on. */
extern struct task_struct *bpf_task_from_vpid(__s32 tid) __ksym __weak;
extern void bpf_task_release(struct task_struct *task) __ksym __weak;

SEC("syscall")
int read_creator(__s32 *tid)
{
	struct task_struct *task = bpf_task_from_vpid ? bpf_task_from_vpid(*tid) : 0;
	struct fs_struct *fs;
	int facts = 0;

	if (!task)
		return 0;
	fs = BPF_CORE_READ(task, fs);
	if (fs && BPF_CORE_READ(task, real_cred, uid.val) == (__u32)bpf_get_current_uid_gid()) {
		facts = CREATOR_KNOWN | (BPF_CORE_READ(fs, umask) & CREATOR_UMASK);
		if (BPF_CORE_READ(task, files, fdt, max_fds) < BPF_CORE_READ(task, signal, rlim[RLIMIT_NOFILE].rlim_cur))
			facts |= CREATOR_HAS_ROOM;
	}
	bpf_task_release(task);
	return facts;
}
