# Loads Perl modules, each in a process of its own. See modules.py.
use strict;
use POSIX ();

sub say_words {
    open my $results, '>>', $ENV{RESULTS} or die "$ENV{RESULTS}: $!";
    print $results join("\t", map { join ' ', split ' ' } @_), "\n";
}

sub load {
    (my $file = "$_[0].pm") =~ s{::}{/}g;
    return eval { require $file; 1 };
}

# A facade is a module with no function, no parent and no module below it: its manual, and no more.
sub is_facade {
    no strict 'refs';
    my ($name) = @_;
    return !grep { /::$/ || $_ eq 'ISA' || defined &{"${name}::$_"} } keys %{"${name}::"};
}

open my $list, '<', $ENV{MODULES} or die "$ENV{MODULES}: $!";
my @wanted = map { chomp; [split /\t/] } <$list>;
close $list;
for (@wanted) {
    my ($name, $deadline) = @$_;
    last if $deadline && $deadline < time;
    say_words('begin');
    my $child = fork // die "fork: $!";
    if (!$child) {
        if (load($name)) {
            say_words(is_facade($name) ? 'facade' : 'loaded');
        } else {
            my $error = "$@";
            my ($missing) = $error =~ m{Can't locate (\S+)\.pm in \@INC};
            ($missing) = $error =~ m{Base class package "(\S+)" is empty} unless $missing;
            $error =~ s/ \((you may need|\@INC|Perhaps).*//s;
            say_words('failed', substr($error, 0, 500), join '::', split m{/}, $missing // '');
        }
        POSIX::_exit(0);
    }
    waitpid $child, 0;
    say_words('failed', "the interpreter ended with wait status $?") if $?;
}
say_words('end');
