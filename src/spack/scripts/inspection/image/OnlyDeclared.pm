# Takes the site's and the vendor's modules off @INC, which leaves Perl's own and PERL5LIB.
package OnlyDeclared;
use strict;
use Config;

# The image's tools, such as Automake, keep theirs.
unless ($0 =~ m{^/usr/}) {
    my %hidden = map { $_ => 1 } grep { $_ } @Config{qw(sitelibexp sitearchexp vendorlibexp vendorarchexp)};
    delete @hidden{ $Config{privlibexp}, $Config{archlibexp}, split /:/, $ENV{PERL5LIB} };
    @INC = grep { !$hidden{$_} } @INC;
}
1;
