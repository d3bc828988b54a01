"""The hosts and addresses that the coders' proxy knows of by itself. docs/security.md sums them up."""

from ipaddress import IPv4Network, IPv6Network, ip_network

Network = IPv4Network | IPv6Network

# No host where anyone can store data of their own, such as a forge or a bucket, unless a registry needs it.
REGISTRIES = """
    pypi.org files.pythonhosted.org conda.anaconda.org repo.anaconda.com
    registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com jsr.io npm.jsr.io
    index.crates.io static.crates.io proxy.golang.org sum.golang.org
    api.nuget.org globalcdn.nuget.org repo.maven.apache.org repo1.maven.org
    plugins.gradle.org plugins-artifacts.gradle.org rubygems.org index.rubygems.org repo.packagist.org
    deb.debian.org security.debian.org archive.ubuntu.com security.ubuntu.com ports.ubuntu.com dl-cdn.alpinelinux.org
"""
TOOLCHAINS = """
    www.python.org astral.sh releases.astral.sh nodejs.org sh.rustup.rs static.rust-lang.org go.dev dl.google.com
    dot.net builds.dotnet.microsoft.com services.gradle.org cache.ruby-lang.org getcomposer.org nightly.odoo.com
"""
DOCUMENTATION = """
    docs.python.org peps.python.org packaging.python.org docs.pytest.org docs.astral.sh
    developer.mozilla.org docs.npmjs.com www.typescriptlang.org doc.rust-lang.org docs.rs pkg.go.dev
    learn.microsoft.com docs.oracle.com docs.ruby-lang.org www.php.net en.cppreference.com www.postgresql.org
    www.odoo.com
"""
USUAL = f"{REGISTRIES} {TOOLCHAINS} {DOCUMENTATION}".split()

NAT64 = IPv6Network("64:ff9b::/96")


def _ranges(written: str) -> list[Network]:
    """With the IPv6 addresses that NAT64 turns into them. Squid itself takes an IPv4-mapped address for IPv4."""
    ranges = [ip_network(each) for each in written.split()]
    translated = [
        IPv6Network((NAT64[int(each.network_address)], NAT64.prefixlen + each.prefixlen))
        for each in ranges
        if each.version == 4
    ]
    return [*ranges, *translated]


# This host, loopback, link-local and multicast. Then the metadata services that are not link-local: Alibaba's, Azure's,
# Oracle's, and those of AWS and Google over IPv6.
NEVER = _ranges("""
    0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/4 ::/128 ::1/128 fe80::/10 ff00::/8
    100.100.100.200/32 168.63.129.16/32 192.0.0.192/32 fd00:ec2::/32 fd20:ce::254/128
""")
# Private, carrier-grade NAT, and reserved ranges that are used as private. Then IPv6's, with those that tunnel to IPv4.
PRIVATE = _ranges("""
    10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15 240.0.0.0/4
    fc00::/7 fec0::/10 64:ff9b:1::/48 2001::/32 2002::/16
""")
