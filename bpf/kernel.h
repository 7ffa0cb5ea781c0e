/* The few kernel types that the programs use, in place of a generated vmlinux.h.
 * A struct marked KERNEL lists only the fields in use: the loader finds their real offsets. */
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef short __s16;
typedef int __s32;
typedef long long __s64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

#define KERNEL __attribute__((preserve_access_index))

/* From linux/bpf.h. */
#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_PERCPU_ARRAY 6
#define BPF_MAP_TYPE_LRU_HASH 9
#define BPF_MAP_TYPE_ARRAY_OF_MAPS 12
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_RB_AVAIL_DATA 0

#define SIGKILL 9
#define SIGNAL_GROUP_EXIT 4
#define MAX_PID_NS_LEVEL 32

struct ns_common {
	unsigned int inum;
} KERNEL;

struct pid_namespace {
	struct ns_common ns;
} KERNEL;

struct upid {
	int nr;
	struct pid_namespace *ns;
} KERNEL;

struct pid {
	unsigned int level;
	struct upid numbers[1];
} KERNEL;

struct qstr {
	const unsigned char *name;
} KERNEL;

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
} KERNEL;

struct vfsmount {
	struct dentry *mnt_root;
} KERNEL;

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
} KERNEL;

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
} KERNEL;

struct fs_struct {
	int umask;
	struct path root;
	struct path pwd;
} KERNEL;

struct mm_struct {
	unsigned long arg_start;
	unsigned long arg_end;
} KERNEL;

typedef struct {
	int counter;
} KERNEL atomic_t;

enum pid_type { PIDTYPE_PID, PIDTYPE_TGID, PIDTYPE_PGID };

struct rlimit {
	unsigned long rlim_cur;
	unsigned long rlim_max;
} KERNEL;

struct signal_struct {
	struct rlimit rlim[16];
	atomic_t live;
	int group_exit_code;
	unsigned int flags;
	struct pid *pids[4];
} KERNEL;

struct kernfs_node {
	const char *name;
	__u64 id;
} KERNEL;

struct cgroup {
	struct kernfs_node *kn;
} KERNEL;

struct css_set {
	struct cgroup *dfl_cgrp;
} KERNEL;

typedef struct {
	unsigned int val;
} KERNEL kuid_t;

struct cred {
	kuid_t uid;
} KERNEL;

struct fdtable {
	unsigned int max_fds;
} KERNEL;

struct files_struct {
	struct fdtable *fdt;
} KERNEL;

struct task_struct {
	const struct cred *real_cred;
	struct files_struct *files;
	struct css_set *cgroups;
	int exit_code;
	struct mm_struct *mm;
	struct pid *thread_pid;
	struct fs_struct *fs;
	struct signal_struct *signal;
} KERNEL;

struct linux_binprm {
	const char *filename;
	const char *interp;
} KERNEL;
