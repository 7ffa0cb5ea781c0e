//go:build ignore

/* Marks each TCP socket that leaves a run with the process that connects it. The mark travels on the
 * SYN to the supervisor, and nothing without CAP_NET_ADMIN or CAP_NET_RAW can set one. */
#include "kernel.h"
#include <bpf/bpf_endian.h>

#define IPPROTO_TCP 6
#define SOL_SOCKET 1
#define SO_MARK 36
#define CURRENT_NETNS (-1L)
#define UNKNOWN_PID (1 << 23) /* above PID_MAX_LIMIT */
#define ELSEWHERE 0xc6120002  /* 198.18.0.2, which always leads to the supervisor's listener */

/* From linux/bpf.h. These layouts are stable. */
struct bpf_sock_addr {
	__u32 user_family, user_ip4, user_ip6[4], user_port, family, type, protocol;
};

struct bpf_sock {
	__u32 bound_dev_if, family, type, protocol, mark;
};

struct bpf_sock_tuple {
	union {
		struct {
			__be32 saddr, daddr;
			__be16 sport, dport;
		} ipv4;
		struct {
			__be32 saddr[4], daddr[4];
			__be16 sport, dport;
		} ipv6;
	};
};

/* The mark of the socket that listens at a place, or -1. A server in the run has none, and the
 * supervisor's listeners bear the inode of its pid namespace. */
static __always_inline __s64 listener_mark(struct bpf_sock_addr *ctx, struct bpf_sock_tuple *place, __u32 size)
{
	struct bpf_sock *listener = bpf_sk_lookup_tcp(ctx, place, size, CURRENT_NETNS, 0);
	if (!listener)
		return -1;
	__u32 mark = listener->mark;
	bpf_sk_release(listener);
	return mark;
}

static __always_inline __s64 listener_mark4(struct bpf_sock_addr *ctx, __be32 address)
{
	struct bpf_sock_tuple place = {.ipv4 = {.daddr = address, .dport = ctx->user_port}};
	return listener_mark(ctx, &place, sizeof(place.ipv4));
}

/* The calling process as a pid namespace numbers it. bpf_get_ns_current_pid_tgid knows only the
 * caller's own namespace, and Linux 6.1 does not offer it to this hook. */
static __always_inline __u32 process_in(__u32 namespace)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct pid *pid = BPF_CORE_READ(task, signal, pids[PIDTYPE_TGID]);
	__u32 depth = BPF_CORE_READ(pid, level);

	for (__u32 level = 0; level <= MAX_PID_NS_LEVEL && level <= depth; level++) {
		struct upid *number = (void *)&pid->numbers[0] + level * bpf_core_type_size(struct upid);
		if (BPF_CORE_READ(number, ns, ns.inum) == namespace)
			return BPF_CORE_READ(number, nr);
	}
	return UNKNOWN_PID;
}

/* Returns whether the connect may go on. The mark is set every time, because a socket can be
 * handed to another process and connected again. */
static __always_inline int mark_socket(struct bpf_sock_addr *ctx, __s64 listener)
{
	if (listener < 0)
		listener = listener_mark4(ctx, bpf_htonl(ELSEWHERE));
	__u32 mark = listener > 0 ? process_in(listener) : 0;
	return bpf_setsockopt(ctx, SOL_SOCKET, SO_MARK, &mark, sizeof(mark)) == 0;
}

SEC("cgroup/connect4")
int mark_connect4(struct bpf_sock_addr *ctx)
{
	return ctx->protocol != IPPROTO_TCP || mark_socket(ctx, listener_mark4(ctx, ctx->user_ip4));
}

SEC("cgroup/connect6")
int mark_connect6(struct bpf_sock_addr *ctx)
{
	if (ctx->protocol != IPPROTO_TCP)
		return 1;
	struct bpf_sock_tuple place = {.ipv6 = {
		.daddr = {ctx->user_ip6[0], ctx->user_ip6[1], ctx->user_ip6[2], ctx->user_ip6[3]},
		.dport = ctx->user_port,
	}};
	__be32 *address = place.ipv6.daddr;
	if (!address[0] && !address[1] && address[2] == bpf_htonl(0xffff)) /* IPv4, mapped */
		return mark_socket(ctx, listener_mark4(ctx, address[3]));
	return mark_socket(ctx, listener_mark(ctx, &place, sizeof(place.ipv6)));
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
